aws autoscaling complete-lifecycle-action --auto-scaling-group-name ${name} --lifecycle-hook-name ${hook} \
    --instance-id "$(cloud-init query instance_id)" --lifecycle-action-result CONTINUE
