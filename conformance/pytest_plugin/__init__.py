"""The pytest plugin: options, collection and recording. It never imports torch itself."""
