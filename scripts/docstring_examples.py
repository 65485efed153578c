"""For the site: griffe shows `>>>` lines as code only under the heading `Examples:`."""

import griffe


class ExampleAsCode(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
