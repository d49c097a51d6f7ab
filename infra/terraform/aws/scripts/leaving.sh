instance=$(cloud-init query instance_id)
until [ "$(aws autoscaling describe-auto-scaling-instances --instance-ids "$instance" \
    --output text --query 'AutoScalingInstances[0].LifecycleState')" = Terminating:Wait ]; do
    sleep 30
done
