#!/bin/sh
# What `make cloud-*` does. docs/cloud.md describes the commands.
set -eu
cd "$(dirname "$0")/../../.."
. scripts/common.sh

root=infra/terraform/aws
export AWS_PAGER='' CHECKPOINT_DISABLE=1

tf() {
    terraform -chdir=$root "$@"
}

# From the inputs and not the outputs, so that secrets can be stored before anything is built.
read_inputs() {
    for program in terraform aws jq; do
        command -v $program >/dev/null || fail "$program is not installed. docs/cloud.md lists what is needed."
    done
    [ -f $root/terraform.tfvars ] || fail "Copy $root/terraform.tfvars.example to terraform.tfvars, and fill it in."
    case $1 in
    up | down) tf init -input=false >/dev/null ;;
    *) [ -d $root/.terraform ] || tf init -input=false >/dev/null ;;
    esac
    inputs=$(echo '"${var.name} ${var.region}"' | tf console -var release=none | tr -d '"' | tail -n 1)
    [ -n "$inputs" ] || fail "Terraform could not read terraform.tfvars, for the reason above."
    name=${inputs% *}
    export AWS_DEFAULT_REGION="${inputs#* }" AWS_REGION="${inputs#* }"
}

parameters_in() {
    names=$(aws ssm get-parameters-by-path --path "/$name/$1" --query 'Parameters[].Name' --output text) || exit
    for parameter in $names; do
        echo "${parameter##*/}"
    done
}

# Only the hash leaves this machine.
add_key() {
    echo "$1" | grep -qxE '[A-Za-z0-9][A-Za-z0-9_.-]{0,63}' && [ "$1" != operator ] && [ "$1" != local ] ||
        fail "A key's name is up to 64 letters, digits and _.- characters, and is not operator or local."
    key=moor_$(openssl rand -hex 32)
    hash=$(printf %s "$key" | openssl dgst -sha256 -r | cut -c -64)
    aws ssm put-parameter --name "/$name/keys/$1" --type String --value "$hash" >/dev/null ||
        fail "The key was not added. If the name is taken, revoke it first."
    echo "$key"
}

# A list that cannot be read is not an empty one: ECR refuses to move a tag that it has.
is_pushed() {
    tags=$(aws ecr list-images --repository-name "$name" --query 'imageIds[].imageTag' --output text) ||
        fail "The repository $name could not be read, for the reason above."
    echo "$tags" | tr '\t' '\n' | grep -qxF "$1-stack"
}

publish() {
    release=$(sh infra/terraform/scripts/images.sh build "$1")
    is_pushed "$release" && return
    aws ecr get-login-password | docker login --username AWS --password-stdin "${1%%/*}"
    sh infra/terraform/scripts/images.sh push "$1" "$release"
}

up() {
    # The VMs need the images, and the images need somewhere to go.
    tf state list 2>/dev/null | grep -qx aws_ecr_repository.this ||
        tf apply -var release=none -target aws_ecr_repository.this -compact-warnings "$@"
    release=${RELEASE:-}
    [ -n "$release" ] || publish "$(tf output -raw repository)"
    is_pushed "$release" || fail "The release $release is not in the repository $name. \`make cloud-releases\` lists them."
    tf apply -var "release=$release" "$@"
    refresh=$(tf output -raw refresh)
    [ -z "$refresh" ] || sh infra/terraform/scripts/roll-out.sh "$refresh"

    printf '\nMoorage will answer a few minutes after its VMs start, once DNS has: %s\n\n' "$(tf output -raw dns_record)"
    keys=$(parameters_in keys)
    if [ -z "$keys" ]; then
        key=$(add_key owner)
        echo "  export MOORAGE_KEY=$key  # Shown only now."
    fi
    echo "  $(tf output -raw client_line)"
}

down() {
    tf destroy -var release=none "$@"
    for folder in keys secrets; do
        names=$(parameters_in $folder)
        for parameter in $names; do
            aws ssm delete-parameter --name "/$name/$folder/$parameter"
        done
    done
}

keys() {
    case $#:${1:-list} in
    2:add) add_key "$2" ;;
    2:revoke) aws ssm delete-parameter --name "/$name/keys/$2" ;;
    [01]:list) parameters_in keys ;;
    *) fail 'Use ARGS="add NAME", "list" or "revoke NAME".' ;;
    esac
}

# On stdin, because any user of the machine can read a command's arguments.
secret() {
    echo "${1:-}" | grep -qxE '[A-Za-z_][A-Za-z0-9_]*' || fail "Name a variable: make cloud-secret ARGS=NAME <file"
    aws ssm put-parameter --name "/$name/secrets/$1" --type SecureString --tier Intelligent-Tiering --overwrite \
        --value file:///dev/stdin >/dev/null
}

releases() {
    aws ecr describe-images --repository-name "$name" --output text \
        --query 'imageDetails[].[imagePushedAt, join(`" "`, imageTags || `[]`)]' |
        sed -n 's/-stack$//p' | sort
}

dashboards() {
    case ${1:-grafana} in
    grafana) port=3001 ;;
    prometheus) port=9090 ;;
    jaeger) port=16686 ;;
    *) fail "Use ARGS=grafana, prometheus or jaeger." ;;
    esac
    echo "Open http://127.0.0.1:$port. Grafana's password is the parameter /$name/dashboards/GRAFANA_PASSWORD."
    aws ssm start-session --target "$(tf output -raw vm_id)" --document-name AWS-StartPortForwardingSession \
        --parameters "portNumber=$port,localPortNumber=$port"
}

# The command's own input is not for these.
read_inputs "$1" </dev/null
"$@"
