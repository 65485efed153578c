"""The places where a shard can live. They carry commands and replies, and know no games."""
