"""A Kubernetes of one node, with local volumes, and a DNS that caches for 30 s."""

import json
import os
from pathlib import Path
from typing import Any

from shell import eventually, run, start

HOST = "10.240.0.1"


def kubectl(*words: object, stdin: str = "") -> str:
    return run("kubectl", *words, stdin=stdin)


def get(*words: str) -> Any:
    return json.loads(kubectl("get", *words, "-o", "json"))


def add_volume(work: Path, name: str) -> None:
    (work / "volumes" / name).mkdir(parents=True)
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(work / "volumes" / name)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
    kubectl("apply", "-f", "-", stdin=json.dumps(volume))


def load_image(work: Path, name: str) -> None:
    (work / "image.tar").unlink(missing_ok=True)
    run("podman", "save", "-o", work / "image.tar", f"docker.io/library/{name}")
    run("ctr", "-n", "k8s.io", "images", "import", work / "image.tar")


def start_all(work: Path, tools: Path) -> None:
    start_control_plane(work)
    start_containerd(work, tools)
    start_kubelet(work)
    (work / "Corefile").write_text(f""".:53 {{
        bind {HOST}
        kubernetes cluster.local {{
            kubeconfig {work}/kubeconfig
            ttl 30
        }}
        cache 30
    }}""")
    start(work, "coredns", "-conf", work / "Corefile")
    eventually("the node is ready", lambda: " Ready" in kubectl("get", "nodes"))
    eventually("pods may be made", lambda: kubectl("get", "serviceaccount", "default"))


def start_control_plane(work: Path) -> None:
    token, key, config = os.urandom(16).hex(), work / "accounts.key", work / "kubeconfig"
    (work / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key, "2048")
    os.environ |= {"KUBECONFIG": str(config), "KUBECACHEDIR": str(work / "cache")}
    kubectl("config", "set-cluster", "local", f"--server=https://{HOST}:6443", "--insecure-skip-tls-verify")
    kubectl("config", "set-credentials", "admin", f"--token={token}")
    kubectl("config", "set-context", "local", "--cluster=local", "--user=admin")
    kubectl("config", "use-context", "local")
    start(work, "etcd", f"--data-dir={work}/etcd", "--unsafe-no-fsync")
    flags = {
        "etcd-servers": "http://127.0.0.1:2379",
        "advertise-address": HOST,
        "cert-dir": work / "certificates",
        "token-auth-file": work / "tokens.csv",
        "service-cluster-ip-range": "10.96.0.0/24",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": f"https://{HOST}",
        "kubelet-preferred-address-types": "InternalIP",
        "feature-gates": "PodTopologyLabelsAdmission=true",
    }
    start(work, "kube-apiserver", *(f"--{name}={value}" for name, value in flags.items()))
    eventually("the API server is ready", lambda: kubectl("get", "--raw", "/readyz"))
    for program in ["kube-controller-manager", "kube-scheduler"]:
        extra = [f"--flex-volume-plugin-dir={work}/plugins"] if "controller" in program else []
        start(work, program, f"--kubeconfig={config}", "--leader-elect=false", "--secure-port=0", *extra)


def start_containerd(work: Path, tools: Path) -> None:
    ipam = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": ipam}
    (work / "cni").mkdir()
    (work / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
    (work / "containerd.toml").write_text(f"""
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "docker.io/library/pause:1"
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "{tools}/debian/usr/lib/cni", conf_dir = "{work}/cni" }}
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = {{ BinaryName = "{work}/crun" }}
    """)
    start(work, "containerd", "--config", work / "containerd.toml")
    eventually("containerd answers", lambda: run("ctr", "version"))
    load_image(work, "pause:1")


def start_kubelet(work: Path) -> None:
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "protectKernelDefaults": True,
        "clusterDNS": [HOST],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": str(work / "plugins"),
        "evictionHard": {"nodefs.available": "1%", "imagefs.available": "1%"},
        "imageGCHighThresholdPercent": 100,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    (work / "kubelet.json").write_text(json.dumps(settings))
    flags = [f"--kubeconfig={work}/kubeconfig", f"--node-ip={HOST}", "--node-labels=topology.kubernetes.io/zone=only"]
    start(work, "kubelet", f"--config={work}/kubelet.json", *flags)
