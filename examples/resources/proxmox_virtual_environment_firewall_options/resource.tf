resource "proxmox_virtual_environment_firewall_options" "web" {
  node_name = "pve1"
  vm_id     = 100

  enabled      = true
  dhcp         = true
  ndp          = true
  input_policy = "DROP"
}
