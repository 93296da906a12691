"""Computes with the real libvirt driver, libvirtd and QEMU."""
