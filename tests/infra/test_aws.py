"""Both sizes, applied to moto and destroyed again. moto keeps records and runs nothing: no VM boots here."""

import contextlib
import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.infra import user_data
from tests.infra.account import ALLOWED, DOMAIN, account

FOR_SERVERS = {"AWS_REGION": "us-east-1", "AWS_PROFILE": "a-servers-own"}
SIZES = {
    "single": {"tls": "files"},
    # moto cannot read an ElastiCache group back. aws/tests/cluster.tftest.hcl covers the store.
    "cluster": {"size": "cluster", "store_node_type": None, "call_timeout_seconds": 1000, "settings": FOR_SERVERS},
}
SECRET = "two lines,\nwith 'quotes' and a $dollar"


def side_by_side(accounts, action):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(action, accounts))


def deploy(aws):
    aws.configure(**SIZES[aws.size])
    aws.without_images = aws.up("r1", check=False)
    aws.repository = aws.terraform("aws", "output", "-raw", "repository").stdout
    aws.add_release("r1")
    aws.printed = aws.up("r1").stdout


@pytest.fixture(scope="module")
def accounts(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        made = {size: stack.enter_context(account(tmp_path_factory.mktemp(size))) for size in SIZES}
        for size, aws in made.items():
            aws.size = size
        side_by_side(made.values(), deploy)
        yield made


@pytest.fixture(params=SIZES)
def aws(accounts, request):
    return accounts[request.param]


def resources(aws, kind):
    found = [resource for resource in json.loads(aws.state)["resources"] if resource["type"] == kind]
    return [each["attributes"] for resource in found if resource["mode"] == "managed" for each in resource["instances"]]


def vm_of(aws):
    [vm] = resources(aws, "aws_instance")
    return vm


def node_template(aws):
    [template] = resources(aws, "aws_launch_template")
    return template


def scripts_in(tools_image, encoded, root):
    return user_data.write_files(user_data.checked(tools_image, encoded), root) / "scripts"


def test_the_registry_comes_first_and_a_release_that_is_not_in_it_is_refused(aws):
    assert aws.repository.endswith("/moorage")
    assert aws.without_images.returncode
    assert "The release r1 is not in the repository" in aws.without_images.stderr


def test_it_ends_with_the_line_to_paste_and_a_name_that_points_here(aws):
    assert f'claude mcp add --transport http moorage https://{DOMAIN}/mcp --header "Authorization' in aws.printed
    records = aws.aws("route53", "list-resource-record-sets", "--hosted-zone-id", aws.zone)["ResourceRecordSets"]
    [record] = [record for record in records if record["Name"] == f"{DOMAIN}."]
    assert re.search(rf"{DOMAIN} (?:A|CNAME) (\S+)\n", aws.printed)[1] in json.dumps(record)


def test_only_80_and_443_are_open_and_only_to_the_given_addresses(aws):
    [vpc] = resources(aws, "aws_vpc")
    groups = aws.aws("ec2", "describe-security-groups", "--filters", f"Name=vpc-id,Values={vpc['id']}")
    rules = [rule for group in groups["SecurityGroups"] for rule in group["IpPermissions"]]
    opened = [(rule["FromPort"], rule["ToPort"], each["CidrIp"]) for rule in rules for each in rule["IpRanges"]]
    assert sorted(opened) == [(80, 80, ALLOWED), (443, 443, ALLOWED)]


def test_no_secret_is_in_the_state_or_in_user_data(aws, tools_image):
    stored = aws.aws("ssm", "get-parameters-by-path", "--path", "/moorage", "--recursive", "--with-decryption")
    secrets = [parameter["Value"] for parameter in stored["Parameters"] if parameter["Type"] == "SecureString"]
    assert len(secrets) >= 2
    config = json.dumps(user_data.checked(tools_image, vm_of(aws)["user_data_base64"]))
    for secret in secrets:
        assert secret not in aws.state + config + aws.printed


def test_a_node_fetches_what_the_make_targets_and_terraform_stored(accounts, tools_image, tmp_path):
    aws = accounts["cluster"]
    keys = {"owner": re.search(r"MOORAGE_KEY=(\S+)", aws.printed)[1]}
    keys["alice"] = aws.make("--silent", "cloud-keys", "ARGS=add alice").stdout.strip()
    aws.make("cloud-keys", "ARGS=revoke owner")
    stored = aws.run("sh", "-c", 'printf %s "$0" | make --silent cloud-secret ARGS=API_TOKEN', SECRET)
    assert stored.stdout + stored.stderr == ""
    assert (
        aws.aws("ssm", "get-parameter", "--name", "/moorage/secrets/API_TOKEN")["Parameter"]["Type"] == "SecureString"
    )
    # As the store's module would.
    for name, value in {"STORE_HOST": "store.example.com", "STORE_PASSWORD": "word"}.items():
        aws.aws("ssm", "put-parameter", "--name", f"/moorage/store/{name}", "--type", "String", "--value", value)

    scripts = scripts_in(tools_image, node_template(aws)["user_data"], tmp_path / "node")
    (tmp_path / "secrets").mkdir()
    aws.run("bash", "-c", '. "$0/../settings.sh" && "$0/secrets"', scripts, cwd=tmp_path / "secrets")
    aws.aws("ssm", "delete-parameters", "--names", "/moorage/store/STORE_HOST", "/moorage/store/STORE_PASSWORD")
    fetched = {file.name: file.read_text().strip() for file in (tmp_path / "secrets").iterdir()}
    assert len(fetched.pop("OPERATOR_KEY")) == 48
    assert fetched == {
        "API_TOKEN": SECRET,
        "MOORAGE_KEYS": f"alice:{hashlib.sha256(keys['alice'].encode()).hexdigest()}",
        "MOORAGE_STORE_URL": "valkeys://moorage:word@store.example.com:6379/0",
    }


def test_each_vm_finds_the_nodes_in_two_zones(accounts, tools_image, tmp_path):
    aws = accounts["cluster"]
    [group] = aws.aws("autoscaling", "describe-auto-scaling-groups")["AutoScalingGroups"]
    assert len(group["AvailabilityZones"]) == 2
    ids = [node["InstanceId"] for node in group["Instances"]]
    query = ["--query", "Reservations[].Instances[].PrivateIpAddress"]
    addresses = aws.aws("ec2", "describe-instances", "--instance-ids", *ids, *query)
    assert len(addresses) == 2
    for role, encoded in {
        "operations": vm_of(aws)["user_data_base64"],
        "node": node_template(aws)["user_data"],
    }.items():
        scripts = scripts_in(tools_image, encoded, tmp_path / role)
        assert sorted(aws.run(scripts / "nodes").stdout.split()) == sorted(addresses)


def test_the_balancer_follows_the_timeout(accounts):
    [balancer], [group] = (resources(accounts["cluster"], kind) for kind in ("aws_lb", "aws_lb_target_group"))
    assert balancer["idle_timeout"] == int(group["deregistration_delay"]) == 1060


def test_a_new_release_replaces_the_vm_and_neither_its_address_nor_its_data(accounts):
    def changes(aws):
        aws.terraform("aws", "plan", "-var", "release=r2", "-out", "plan")
        planned = json.loads(aws.terraform("aws", "show", "-json", "plan").stdout)["resource_changes"]
        return {each["type"]: each["change"] for each in planned if each["change"]["actions"] != ["no-op"]}

    single, cluster = side_by_side(accounts.values(), changes)
    for planned in (single, cluster):
        replaced = {kind for kind, change in planned.items() if "delete" in change["actions"]}
        assert replaced == {"aws_instance", "aws_volume_attachment"}

    template = cluster["aws_launch_template"]
    assert template["after"]["user_data"] != template["before"]["user_data"]
    # Only a refresh may move the group. It is in the plan at all because moto forgets some of its settings.
    group = cluster["aws_autoscaling_group"]
    assert group["after"]["launch_template"] == group["before"]["launch_template"]


def test_the_remote_state_example_keeps_an_encrypted_state_in_its_bucket(accounts, tmp_path):
    aws, bucket = accounts["single"], "example-terraform-state"
    aws.aws(
        "s3api", "create-bucket", "--bucket", bucket, "--create-bucket-configuration", "LocationConstraint=eu-west-1"
    )
    (tmp_path / "backend.tf").write_text((aws.terraform_folder / "aws/backend.tf.example").read_text())
    (tmp_path / "main.tf").write_text('output "kept" { value = "remotely" }\n')
    aws.run("terraform", "init", cwd=tmp_path)
    aws.run("terraform", "apply", "-auto-approve", cwd=tmp_path)
    stored = aws.aws("s3api", "get-object", "--bucket", bucket, "--key", "moorage.tfstate", tmp_path / "stored")
    assert stored["ServerSideEncryption"] == "AES256"
    assert json.loads((tmp_path / "stored").read_text())["outputs"]["kept"]["value"] == "remotely"


def test_the_releases_are_listed(accounts):
    assert accounts["single"].make("--silent", "cloud-releases").stdout.split()[1:] == ["r1"]


def test_teardown_leaves_nothing_but_a_snapshot(accounts):
    def tear_down(aws):
        [volume] = resources(aws, "aws_ebs_volume")
        # Unlike EC2, moto keeps an interface attached to a terminated VM, and then refuses to detach it.
        [interface] = resources(aws, "aws_network_interface")
        aws.aws("ec2", "delete-network-interface", "--network-interface-id", interface["id"])
        aws.make("cloud-down", "ARGS=-auto-approve -parallelism=30 -refresh=false")
        assert json.loads(aws.state)["resources"] == []
        assert aws.aws("ec2", "describe-vpcs", "--filters", "Name=tag:Moorage,Values=moorage")["Vpcs"] == []
        assert aws.aws("ssm", "get-parameters-by-path", "--path", "/moorage", "--recursive")["Parameters"] == []
        assert aws.aws("ec2", "describe-snapshots", "--filters", f"Name=volume-id,Values={volume['id']}")["Snapshots"]

    side_by_side(accounts.values(), tear_down)
