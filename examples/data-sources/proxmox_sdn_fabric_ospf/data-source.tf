data "proxmox_sdn_fabric_ospf" "this" {
  id = "core"
}

output "area" {
  value = data.proxmox_sdn_fabric_ospf.this.area
}
