resource "proxmox_sdn_controller_evpn" "evpn" {
  id    = "evpn"
  asn   = 65000
  peers = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
}
