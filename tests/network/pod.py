"""pod.py INDEX ADDRESS: becomes that pod of the Job in docs/kubernetes.md, as Kubernetes would start it on a test host.

It fails unless the manifest has what Kubernetes needs to give the pod its name. The current folder stands for the
volume, its file `secrets/NAME/KEY` for a Secret, and `dns` gets the record that the cluster would publish.
"""

import os
import re
import socket
import sys
from pathlib import Path

import yaml

index, address = sys.argv[1:]
page = (Path(__file__).resolve().parents[2] / "docs/kubernetes.md").read_text()
(manifest,) = re.findall(r"^```yaml\n(.*?)^```", page, re.M | re.S)
objects = {entry["kind"]: entry for entry in yaml.safe_load_all(manifest)}
service, job = objects["Service"], objects["Job"]
pod = job["spec"]["template"]["spec"]
(container,) = pod["containers"]

assert job["spec"]["completionMode"] == "Indexed"
assert job["spec"]["completions"] == job["spec"]["parallelism"] == 2
assert service["spec"]["clusterIP"] == "None"
assert service["spec"]["selector"] == {"job-name": job["metadata"]["name"]}
assert pod["subdomain"] == service["metadata"]["name"]
(mount,) = container["volumeMounts"]
assert mount["mountPath"] == container["workingDir"]
assert mount["name"] in [volume["name"] for volume in pod["volumes"]]

host_name = f"{job['metadata']['name']}-{index}"
socket.sethostname(host_name)
Path("/etc/hosts").write_text(f"127.0.0.1 localhost\n{address} {host_name}\n")
with open("dns", "a") as records:
    print(address, f"{host_name}.{pod['subdomain']}", file=records)

# The image has the programs and no home. A sanitizer's options belong to the build.
environment = {name: value for name, value in os.environ.items() if name == "PATH" or name.endswith("SAN_OPTIONS")}
environment |= {"HOME": "/nonexistent", "HOSTNAME": host_name, "JOB_COMPLETION_INDEX": index}
for entry in container["env"]:
    secret = entry.get("valueFrom", {}).get("secretKeyRef")
    value = Path("secrets", secret["name"], secret["key"]).read_text() if secret else entry["value"]
    environment[entry["name"]] = value
command = container["command"] + container.get("args", [])
os.execvpe(command[0], command, environment)
