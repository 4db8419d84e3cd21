# shellcheck shell=bash disable=SC2034
# Where install-tools puts things, for the scripts that use them. A changed version gets a new folder.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/meris-agent-tools
kubernetes_version=1.34.3
kubernetes_tools=$tools/kubernetes-$kubernetes_version
pause_image=$kubernetes_tools/pause.tar
python_tools=$tools/python
guest_root=$tools/bookworm-slurm
export PATH=$python_tools/bin:$kubernetes_tools/bin:$PATH
