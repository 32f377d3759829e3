resource "proxmox_virtual_environment_firewall_ipset" "admins" {
  name = "admins"

  cidr {
    name = "192.0.2.0/24"
  }

  cidr {
    name    = "192.0.2.99"
    nomatch = true
    comment = "The printer"
  }
}
