"""Run Tempest on the libvirt cloud."""
