data "proxmox_sdn_vnets" "all" {}

output "vnets" {
  value = data.proxmox_sdn_vnets.all.vnets[*].id
}
