#!/bin/bash
# Installs a unit on a Jetson. Running it again upgrades the unit, and keeps its outbox and evidence.
set -euo pipefail

usage() {
    cat <<'END'
usage: sudo systemd/install.sh --credentials DIR --bundle DIR --source SOURCE [options]
       systemd/install.sh --prepare DIR

  --credentials DIR    the unit's folder from `wildsign provision`
  --bundle DIR         the folder from `wildsign calibrate`
  --source SOURCE      csi:0, /dev/video0, rtsp://..., or the trail cameras' folder
  --low-power MINUTES  wake this often to read that folder, instead of watching a camera
  --suspend yes|no     whether to suspend the board between wakes; asked if not given
  --prepare DIR        on a Jetson with a network, only gather the wheels into DIR
  --wheels DIR         install from such a folder, without a network
  --root DIR           install below DIR, and start nothing
END
}

fail() {
    echo "$1" >&2
    exit 1
}

here=$(cd "$(dirname "$0")" && pwd)
python=/usr/bin/python3 # JetPack's TensorRT and OpenCV serve the system's Python only
credentials="" bundle="" source="" minutes="" suspend="" prepare="" wheels="" root=""
while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    --credentials | --bundle | --source | --suspend | --prepare | --wheels | --root) declare "${1#--}=${2:?$1 needs a value}" ;;
    --low-power) minutes=${2:?$1 needs a value} ;;
    *) fail "$1 is not an option: see --help." ;;
    esac
    shift 2
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

check_jetpack() {
    local release major minor name
    release=$(head -n 1 "$root/etc/nv_tegra_release" 2>/dev/null) || true
    [[ $release =~ R([0-9]+).*REVISION:\ ([0-9]+) ]] || fail "This is not a Jetson: on other computers, pip install '.[cpu]'."
    major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]}
    if ((major < 36 || (major == 36 && minor < 4))); then
        case $major in 36) name="JetPack 6.0" ;; 34 | 35) name="JetPack 5" ;; *) name="JetPack 4 or older" ;; esac
        fail "This board runs $name (L4T $major.$minor): flash JetPack 6.1 or later."
    fi
    $python -c "import cv2, numpy" || fail "JetPack's OpenCV cannot be imported: apt install nvidia-jetpack. If NumPy is blamed above, use 1.26."
}

# Before anything is stopped, so that a working unit never gets a bundle that it cannot open.
check_bundle() {
    $python - "$bundle" "$(sed -n 's/^FORMAT = //p' "$here/../wildsign/bundle.py")" <<'END' || fail "Nothing was changed."
import hashlib, json, pathlib, sys
folder, wanted = pathlib.Path(sys.argv[1]), int(sys.argv[2])
manifest = json.loads((folder / "manifest.json").read_bytes())
if manifest["format"] < wanted:
    sys.exit(f"{folder} is from an earlier release: on your computer, run `wildsign upgrade BUNDLE --out NEW`.")
if manifest["format"] > wanted:
    sys.exit(f"{folder} is from a later release: use that release's installer.")
for name, checksum in manifest["sha256"].items():
    if not (folder / name).is_file() or hashlib.sha256((folder / name).read_bytes()).hexdigest() != checksum:
        sys.exit(f"{folder / name} is missing or damaged: copy the bundle again.")
END
}

check_options() {
    [ -f "$credentials/unit.toml" ] || fail "--credentials must be a unit's folder from wildsign provision."
    [ -f "$bundle/manifest.json" ] || fail "--bundle must be a folder from wildsign calibrate."
    check_bundle
    [ -n "$source" ] || fail "--source is missing: name the camera, or the trail cameras' folder."
    [[ $minutes =~ ^([1-9][0-9]{0,3})?$ ]] || fail "--low-power takes a whole number of minutes."
    if [ -n "$minutes" ] && [ -z "$suspend" ] && [ -t 0 ]; then
        read -rp "Suspend the board between wakes? Nobody can log in while it sleeps. [yes/no] " suspend
    fi
    [[ $suspend =~ ^(yes|no|)$ ]] || fail "--suspend takes yes or no."
    [ "$suspend" != yes ] || [ -n "$minutes" ] || fail "--suspend needs --low-power."
    [ -z "$wheels" ] || compgen -G "$wheels/wildsign-*.whl" >/dev/null || fail "--wheels must be a folder from --prepare."
    [ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "Run this with sudo."
}

gather_wheels() {
    $python -m venv "$scratch/tools" || fail "Python cannot make environments: apt install python3-venv python3-dev."
    mkdir "$scratch/project"
    cp -r "$here"/../{pyproject.toml,README.md,wildsign,export,edge,calibration,station} "$scratch/project"
    # pycuda is compiled here, and finds CUDA by where nvcc is.
    PATH=/usr/local/cuda/bin:$PATH "$scratch/tools/bin/pip" wheel --wheel-dir "$1" "$scratch/project[jetson,cpu]" "numpy<2" pip
}

stop_services() {
    # First, since an earlier release suspends the board whenever a wake ends.
    rm -f /etc/systemd/system/wildsign-wake.service.d/installer.conf
    systemctl daemon-reload
    systemctl stop wildsign-wake.timer wildsign-wake.service wildsign-unit.service 2>/dev/null || true
}

install_program() {
    local program=$root/opt/wildsign chosen=() wheel pip
    for wheel in "$wheels"/*.whl; do
        case ${wheel##*/} in
        opencv* | numpy-* | tensorrt*) ;; # JetPack's own must stay in front
        pip-*) pip=$wheel ;;
        *) chosen+=("$wheel") ;;
        esac
    done
    $python -m venv --clear --without-pip --system-site-packages "$program"
    PYTHONPATH=${pip:?the wheels lack pip} "$program/bin/python" -m pip install --quiet --no-index --no-deps --ignore-installed "${chosen[@]}"
    install "$here"/{wait-for-gpu,suspend-until-wake} "$program/bin"
}

install_settings() {
    local settings=$root/etc/wildsign owner
    install -D -m 644 "$here/wildsign.sysusers" "$root/etc/sysusers.d/wildsign.conf"
    systemd-sysusers ${root:+--root "$root"} wildsign.conf
    owner=$(awk -F: '$1 == "wildsign" { print $3 ":" $4 }' "$root/etc/passwd")

    # Through scratch copies, since either may be the installed one.
    cp -rL "$bundle" "$scratch/bundle"
    {
        SOURCE=$source $python -c 'import json, os; print("source =", json.dumps(os.environ["SOURCE"], ensure_ascii=False))'
        printf '%s\n' 'bundle = "bundle"' 'state = "/var/lib/wildsign"'
        grep -vE '^(source|bundle|state) *=' "$credentials/unit.toml"
    } >"$scratch/unit.toml"
    cp "$credentials"/*.pem "$scratch"
    install -d -m 700 "$settings" "$root/var/lib/wildsign"
    install -m 600 "$scratch/unit.toml" "$scratch"/*.pem "$settings"
    rm -rf "$settings/bundle"
    mv "$scratch/bundle" "$settings/bundle"
    chown -R "$owner" "$settings" "$root/var/lib/wildsign"
}

install_services() {
    local units=$root/etc/systemd/system
    install -D -m 644 -t "$units" "$here"/wildsign-{unit.service,wake.service,wake.timer}
    install -D -m 644 -t "$units/wildsign-.service.d" "$here/wildsign-.service.d/common.conf"
    systemctl ${root:+--root "$root"} --quiet disable wildsign-unit.service wildsign-wake.timer
    rm -f "$units"/wildsign-wake.{service,timer}.d/installer.conf
    service=wildsign-unit.service
    if [ -n "$minutes" ]; then
        service=wildsign-wake.timer
        mkdir -p "$units"/wildsign-wake.{service,timer}.d
        # The empty value clears every trigger, so the first wake is named again.
        {
            printf '%s\n' '[Timer]' 'OnCalendar=' 'OnActiveSec=1min'
            for ((at = 0; at < 1440; at += minutes)); do
                printf 'OnCalendar=*-*-01/%d %02d:%02d UTC\n' $((minutes < 1440 ? 1 : minutes / 1440)) $((at / 60)) $((at % 60))
            done
        } >"$units/$service.d/installer.conf"
        {
            printf '%s\n' '[Service]' "Environment=WAKE_MINUTES=$minutes"
            if [ "$suspend" = yes ]; then
                # A little later, when the timer has decided whether the next wake is due already.
                echo "ExecStopPost=+/usr/bin/systemd-run --collect --on-active=5 --timer-property=AccuracySec=1s" \
                    "/opt/wildsign/bin/suspend-until-wake $((minutes * 60))"
            fi
        } >"$units/wildsign-wake.service.d/installer.conf"
    fi
    systemctl ${root:+--root "$root"} --quiet enable "$service"
}

umask 022
check_jetpack
if [ -n "$prepare" ]; then
    gather_wheels "$prepare"
    exit
fi
check_options
if [ -z "$wheels" ]; then
    wheels=$scratch/wheels
    gather_wheels "$wheels"
fi
[ -n "$root" ] || stop_services
install_program
install_settings
install_services
sync
if [ -z "$root" ]; then
    systemctl daemon-reload
    systemctl start --no-block "$service"
fi
echo "Installed, and $service is enabled. Follow it with: journalctl -fu 'wildsign-*'"
