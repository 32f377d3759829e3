# This stages the zone. Apply it under Datacenter > SDN, or with `pvesh set /cluster/sdn`.
resource "proxmox_sdn_zone_vlan" "tenants" {
  id     = "tenants"
  bridge = "vmbr0"
  ipam   = "pve"
}
