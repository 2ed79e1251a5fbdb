# The defaults with no early stop: every edit step samples all n.
waves: false
