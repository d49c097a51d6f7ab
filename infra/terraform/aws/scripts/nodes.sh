# On the VM, as every container is out of the credentials' reach.
aws ec2 describe-instances --output text --query 'Reservations[].Instances[].PrivateIpAddress' \
    --filters Name=tag:aws:autoscaling:groupName,Values=${name} Name=instance-state-name,Values=running
