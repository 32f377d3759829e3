resource "proxmox_virtual_environment_firewall_alias" "office" {
  name = "office"
  cidr = "192.0.2.0/24"
}
