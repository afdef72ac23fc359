"""The strategies that come with Swanwick. They use nothing that a plug-in cannot."""
