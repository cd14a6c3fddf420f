# A cluster on AWS for Ray's launcher. NOT TRIED: check it against your account before you rely on it.
#
# From the root of a clone, with boto3 installed:
#
#   config=docs/examples/cluster.yaml
#   ray up $config
#   ray exec $config 'ray status'         # until it lists a worker: the head has no CPU to offer
#   ray rsync-up $config ./ depthbench/   # only the head gets the project
#   ray exec $config 'cd depthbench && python -m benchmark run --method all --suite uci --address auto'
#   ray rsync-down $config depthbench/results/runs/ results/runs/
#   ray down $config
#
# The launcher makes a token, and gives it to every node.
cluster_name: depthbench
max_workers: 4

provider:
  type: aws
  region: us-west-2

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: ray

available_node_types:
  head:
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}]  # in GB, as Ray's own default
    resources: {CPU: 0}  # its cores are left to the driver
  worker:
    node_config: {InstanceType: c6i.4xlarge, BlockDeviceMappings: *disk}
    min_workers: 4  # a run uses the nodes that are there, and does not ask for more
    max_workers: 4
head_node_type: head

# Every node needs the dependencies, in the same versions. This path is relative to the root of a clone.
file_mounts:
  ~/constraints.txt: constraints.txt
rsync_exclude: [.git, .venv]
setup_commands:
  - pip install --requirement ~/constraints.txt

head_start_ray_commands:
  - ray stop  # what an earlier `ray up` started on that node
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
