# Added by compose.sh when MOORAGE_STORE_URL names a store elsewhere.

services:
  service:
    depends_on: !reset null
  valkey: !reset null
