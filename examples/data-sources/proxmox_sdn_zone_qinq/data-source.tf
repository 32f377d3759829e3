data "proxmox_sdn_zone_qinq" "customer" {
  id = "customer"
}

output "service_vlan" {
  value = data.proxmox_sdn_zone_qinq.customer.service_vlan
}
