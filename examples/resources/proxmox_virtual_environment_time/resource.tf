resource "proxmox_virtual_environment_time" "pve1" {
  node_name = "pve1"
  time_zone = "Europe/Vienna"
}
