resource "proxmox_virtual_environment_firewall_rules" "web" {
  node_name = "pve1"
  vm_id     = 100

  rule {
    type   = "in"
    action = "ACCEPT"
    macro  = "SSH"
    source = "192.0.2.0/24"
  }

  rule {
    security_group = "web"
  }
}
