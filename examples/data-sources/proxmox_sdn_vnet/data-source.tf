data "proxmox_sdn_vnet" "web" {
  id = "web"
}

output "zone" {
  value = data.proxmox_sdn_vnet.web.zone
}
