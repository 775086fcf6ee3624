# The compiled extension: one submodule per topic.
