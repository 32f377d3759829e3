resource "proxmox_sdn_subnet" "web" {
  vnet    = "web"
  cidr    = "10.10.0.0/24"
  gateway = "10.10.0.1"
  snat    = true

  dhcp_range = {
    start_address = "10.10.0.100"
    end_address   = "10.10.0.199"
  }
}
