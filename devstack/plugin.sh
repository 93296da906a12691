#!/bin/bash
# DevStack sources this once for each phase. The functions are in
# lib/nova-sched-ext, which settings has loaded.

case "$1 ${2:-}" in
    "stack install")
        echo_summary "Installing nova-sched-ext"
        install_nova_sched_ext
        ;;
    "stack post-config")
        if is_service_enabled n-sch; then
            echo_summary "Configuring nova-sched-ext"
            configure_nova_sched_ext
        fi
        ;;
    "stack test-config")
        # The first phase after stack.sh has waited for its compute and mapped
        # it to a cell.
        if is_service_enabled n-sch; then
            echo_summary "Checking the cloud with nova-sched-ext"
            check_nova_sched_ext
        fi
        ;;
    "unstack "*)
        # The plugin has no process: it stops with nova-scheduler.
        ;;
    "clean "*)
        if is_service_enabled n-sch; then
            unconfigure_nova_sched_ext
        fi
        uninstall_nova_sched_ext
        ;;
esac
