"""Who plays the agents that are not learners: functions, models and pools of them."""
