"""Running episodes, arm beside arm."""
