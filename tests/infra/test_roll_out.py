"""The rollout's script and the real AWS CLI, against scripted answers: moto has no instance refresh."""

import json
from urllib.parse import parse_qsl

import pytest

from tests.infra.offline import Offline, need
from tests.support.mocks import Mock, QuietHandler

REFRESH = {
    "AutoScalingGroupName": "moorage",
    "DesiredConfiguration": {"LaunchTemplate": {"LaunchTemplateId": "lt-1", "Version": "2"}},
    "Preferences": {"AutoRollback": True},
}


class AutoScaling(QuietHandler):
    def do_POST(self):
        asked = dict(parse_qsl(self.body().decode()))
        action = asked["Action"]
        if action == "DescribeAutoScalingGroups":
            template = "<LaunchTemplate><Version>1</Version></LaunchTemplate>"
            result = f"<AutoScalingGroups><member>{template}</member></AutoScalingGroups>"
        elif action == "StartInstanceRefresh":
            self.server.started.append(asked)
            result = "<InstanceRefreshId>1</InstanceRefreshId>"
        else:
            status = f"<Status>{self.server.statuses.pop(0)}</Status>"
            result = f"<InstanceRefreshes><member>{status}</member></InstanceRefreshes>"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<{action}Response><{action}Result>{result}</{action}Result></{action}Response>".encode())


@pytest.mark.parametrize(
    ("statuses", "code", "said"),
    [
        (["InProgress", "Successful"], 0, "InProgress"),
        (["RollbackInProgress", "RollbackSuccessful"], 1, "the old release serves on"),
    ],
)
def test_it_starts_one_refresh_and_reports_its_end(tmp_path, statuses, code, said):
    need("aws", "jq")
    offline = Offline(tmp_path)
    with Mock(AutoScaling) as server:
        offline.env |= {"AWS_ENDPOINT_URL": server.url, "AWS_DEFAULT_REGION": "eu-west-1", "POLL_SECONDS": "0"}
        server.statuses, server.started = list(statuses), []
        done = offline.run("sh", "infra/terraform/scripts/roll-out.sh", json.dumps(REFRESH), check=False)
    assert (done.returncode, server.statuses) == (code, []), done.stderr
    assert said in done.stdout + done.stderr
    [started] = server.started
    assert started["DesiredConfiguration.LaunchTemplate.Version"] == "2"
