resource "proxmox_network_linux_bridge" "guests" {
  node_name  = "pve1"
  name       = "vmbr1"
  ports      = ["eno2"]
  vlan_aware = true
  vids       = "10 20-30"
}
