#!/bin/sh
# Moves a cluster's nodes to a new launch template, and says how that ended. The argument is the output `refresh`.
set -eu
cd "$(dirname "$0")/../../.."
. scripts/common.sh

group=$(echo "$1" | jq -r .AutoScalingGroupName)
wanted=$(echo "$1" | jq -r .DesiredConfiguration.LaunchTemplate.Version)
current=$(aws autoscaling describe-auto-scaling-groups --auto-scaling-group-names "$group" \
    --query 'AutoScalingGroups[0].LaunchTemplate.Version' --output text)
[ "$current" != "$wanted" ] || exit 0

id=$(aws autoscaling start-instance-refresh --cli-input-json "$1" --query InstanceRefreshId --output text) ||
    fail "The nodes were not replaced. If an earlier rollout is still running, wait for it or end it:" \
        "aws autoscaling rollback-instance-refresh --auto-scaling-group-name $group"
echo "Replacing the nodes. AWS goes on if you stop waiting."

# AWS gives up on a refresh that makes no progress, so this ends.
while :; do
    refresh=$(aws autoscaling describe-instance-refreshes --auto-scaling-group-name "$group" \
        --instance-refresh-ids "$id" --query 'InstanceRefreshes[0]' --output json)
    report=$(echo "$refresh" | jq -r '"\(.Status): \(.StatusReason // "no reason given")"')
    case $report in
    Successful:*) exit 0 ;;
    RollbackSuccessful:*) fail "The new nodes failed, and the old release serves on. $report" ;;
    Failed:* | Cancelled:* | RollbackFailed:*) fail "The rollout stopped, perhaps with both releases serving. $report" ;;
    esac
    [ "$report" = "${reported:-}" ] || echo "$report"
    reported=$report
    sleep "${POLL_SECONDS:-15}"
done
