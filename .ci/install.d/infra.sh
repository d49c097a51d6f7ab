# shellcheck shell=bash
# tests/infra runs Terraform against moto. cloud-init and pebble are in an image that those tests build.
from_conda terraform terraform=1.15.5 tflint=0.62.1 terraform-provider-aws=6.46.0 terraform-provider-random=3.9.0
ln -sf "$CI_CACHE"/terraform/bin/{terraform,tflint} "$CI_CACHE/bin"

# The VMs' scripts need it.
command -v jq >/dev/null || { from_conda jq jq=1 && ln -sf "$CI_CACHE/jq/bin/jq" "$CI_CACHE/bin"; }

aws_packages=("moto[server]==5.2.7" awscli==1.46.3)
if [ "$(cat "$CI_CACHE/aws/.packages" 2>/dev/null)" != "${aws_packages[*]}" ]; then
    python3 -m venv --clear "$CI_CACHE/aws"
    "$CI_CACHE/aws/bin/pip" install --quiet "${aws_packages[@]}"
    echo "${aws_packages[*]}" >"$CI_CACHE/aws/.packages"
fi
ln -sf "$CI_CACHE"/aws/bin/{aws,moto_server} "$CI_CACHE/bin"
