data "proxmox_sdn_subnet" "web" {
  vnet = "web"
  cidr = "10.10.0.0/24"
}

output "gateway" {
  value = data.proxmox_sdn_subnet.web.gateway
}
