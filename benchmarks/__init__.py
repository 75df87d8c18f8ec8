"""Every figure in the docs comes from a module here. `make bench` runs those that time."""

import os

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="2")

# Beam's default runner would download a binary, and without an image TFX builds a source package.
BEAM_ARGS = [
    "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    "--sdk_container_image=unused",
]
