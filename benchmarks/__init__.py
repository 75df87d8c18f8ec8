"""Every figure in the docs comes from a module here. `make bench` runs those that time."""

import os

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="2")
