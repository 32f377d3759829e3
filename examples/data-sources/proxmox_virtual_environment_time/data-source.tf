data "proxmox_virtual_environment_time" "pve1" {
  node_name = "pve1"
}
