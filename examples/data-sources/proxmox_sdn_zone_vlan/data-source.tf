data "proxmox_sdn_zone_vlan" "tenants" {
  id = "tenants"
}
