data "proxmox_virtual_environment_dns" "pve1" {
  node_name = "pve1"
}
