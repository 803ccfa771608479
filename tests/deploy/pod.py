"""What a kubelet does with a pod's container, by bubblewrap: its mounts, user and variables."""

import os


def container_command(pod, container, image, folder, secret=None, mounts=None):
    """`mounts` maps further paths in the container to this host's."""
    variables = dict(each.split("=", 1) for each in image.config["Env"])
    for each in container.get("env", []):
        variables[each["name"]] = (
            each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
        )
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    binds = [("--ro-bind", folder / "hosts", "/etc/hosts"), ("--ro-bind", "/sys", "/sys")]
    binds += [("--ro-bind", source, target) for target, source in (mounts or {}).items()]
    for mount in container["volumeMounts"]:
        (volume := folder / mount["name"]).mkdir(exist_ok=True)
        volume.chmod(0o777)
        binds.append(("--bind", volume, mount["mountPath"]))
    user, security = pod["securityContext"], container["securityContext"]
    assert security["capabilities"] == {"drop": ["ALL"]}
    assert not security["allowPrivilegeEscalation"]
    cores = sorted(os.sched_getaffinity(0))[: int(container["resources"]["limits"]["cpu"])]
    return [
        *("taskset", "--cpu-list", ",".join(map(str, cores))),
        *("bwrap", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--die-with-parent"),
        *("--ro-bind" if security["readOnlyRootFilesystem"] else "--bind", image.root, "/"),
        *("--dev", "/dev", "--proc", "/proc", "--chdir", image.config["WorkingDir"], "--clearenv"),
        *(part for bind in binds for part in bind),
        *(part for name, value in variables.items() for part in ("--setenv", name, value)),
        *("setpriv", "--reuid", user["runAsUser"], "--regid", user["runAsGroup"], "--clear-groups"),
        *("--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"),
        *container["command"],
    ]
