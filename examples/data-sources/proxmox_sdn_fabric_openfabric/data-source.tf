data "proxmox_sdn_fabric_openfabric" "this" {
  id = "mesh"
}

output "prefix" {
  value = data.proxmox_sdn_fabric_openfabric.this.ip_prefix
}
