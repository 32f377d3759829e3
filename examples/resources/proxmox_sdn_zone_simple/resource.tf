resource "proxmox_sdn_zone_simple" "lab" {
  id   = "lab"
  ipam = "pve"
  dhcp = "dnsmasq"
}
