data "proxmox_hardware_mappings" "pci" {
  type       = "pci"
  check_node = "pve1"
}
