resource "proxmox_node_firewall" "pve1" {
  node_name    = "pve1"
  enabled      = true
  log_level_in = "info"
}
