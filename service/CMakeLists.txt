# Filled by the service layer.
