resource "proxmox_sdn_fabric_openfabric" "mesh" {
  id        = "mesh"
  ip_prefix = "10.20.0.0/24"
}
