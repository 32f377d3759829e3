data "proxmox_sdn_controller_evpn" "evpn" {
  id = "evpn"
}

output "asn" {
  value = data.proxmox_sdn_controller_evpn.evpn.asn
}
