# Added by `make up SERVICE_IMAGE=name`, to run an image that was built on top of moorage-service.

services:
  service:
    image: ${SERVICE_IMAGE:?}
    pull_policy: missing
    # A build would overwrite that image with the plain one.
    build: !reset null
