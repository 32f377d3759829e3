data "proxmox_sdn_zone_simple" "lab" {
  id = "lab"
}

output "dhcp" {
  value = data.proxmox_sdn_zone_simple.lab.dhcp
}
