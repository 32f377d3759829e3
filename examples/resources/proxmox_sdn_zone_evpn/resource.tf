resource "proxmox_sdn_zone_evpn" "routed" {
  id         = "routed"
  controller = "evpn"
  vrf_vxlan  = 4000
  exit_nodes = ["pve1"]
}
