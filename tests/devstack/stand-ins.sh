#!/bin/bash
# The few DevStack functions that the plugin calls, for runs with no checkout.

function define_plugin {
    :
}

function is_service_enabled {
    [[ ,$ENABLED_SERVICES, == *,$1,* ]]
}

function warn {
    echo "[WARNING] $2"
}

function die {
    echo "[ERROR] $2" >&2
    exit 1
}

# As DevStack's, this knows nothing of GLOBAL_VENV.
function pip_uninstall {
    if [[ -d ${PIP_VIRTUAL_ENV:-} ]]; then
        "$PIP_VIRTUAL_ENV/bin/pip" uninstall -y "$1"
    else
        sudo -H python3 -m pip uninstall -y "$1"
    fi
}

function enable_plugin {
    PLUGINS+=("$DEST/$1/devstack")
}

function run_phase {
    local plugin
    for plugin in "${PLUGINS[@]}"; do
        if [[ $1 == source ]]; then
            # shellcheck source=/dev/null
            source "$plugin/settings"
        else
            # shellcheck source=/dev/null
            source "$plugin/plugin.sh" "$@"
        fi
    done
}

# Each of these takes a file, a section and an option.

function iniget_multiline {
    awk -F ' *= *' -v section="[$2]" -v option="$3" '
        /^\[/ { inside = $0 == section }
        inside && $1 == option { print $2 }' "$1" | paste -sd ' '
}

function inidelete {
    awk -F ' *= *' -v section="[$2]" -v option="$3" '
        /^\[/ { inside = $0 == section }
        !(inside && $1 == option)' "$1" > "$1.new"
    mv "$1.new" "$1"
}

function iniset_multiline {
    inidelete "$1" "$2" "$3"
    grep -qxF "[$2]" "$1" || echo "[$2]" >> "$1"
    local line value
    while IFS= read -r line; do
        echo "$line"
        if [[ $line == "[$2]" ]]; then
            for value in "${@:4}"; do
                echo "$3 = $value"
            done
        fi
    done < "$1" > "$1.new"
    mv "$1.new" "$1"
}

function iniset {
    iniset_multiline "$@"
}
